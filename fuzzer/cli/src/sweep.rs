//! Deletes the objects in a campaign's logs, for `spanfuzz cleanup`.

use std::collections::HashMap;

use spanfuzz_executor::{Deletion, DeletionHistory, Executor, Setup};
use spanfuzz_ir::Operation;
use spanfuzz_safety::{ObjectLog, SeedPermissions};

use crate::failure::Failure;

/// A service may reject a deletion until the object's children are gone, so a log gets several passes.
const MAX_PASSES: usize = 4;

#[derive(Default)]
pub struct Tally {
    pub deleted: usize,
    /// The objects that were already gone, with their parent or through another request.
    pub not_found: usize,
    /// A line for each object that remains, with the reason.
    pub remaining: Vec<String>,
}

struct Sweep {
    executor: Executor,
    permissions: SeedPermissions,
    histories: HashMap<Operation, DeletionHistory>,
    tally: Tally,
}

pub async fn delete_all(
    setup: &Setup,
    rate: Option<f64>,
    logs: &mut [ObjectLog],
    permissions: SeedPermissions,
) -> Result<Tally, Failure> {
    let executor = Executor::limited(setup, rate).await?;
    let mut sweep = Sweep { executor, permissions, histories: HashMap::new(), tally: Tally::default() };
    for log in logs {
        if log.target() == setup.target.authority() {
            sweep.delete_objects(log).await?;
        } else {
            let why = format!("it was created at {}; give that as --url", log.target());
            sweep.tally.remaining.extend(log.objects().values().map(|object| format!("{object}: {why}")));
        }
    }
    Ok(sweep.tally)
}

impl Sweep {
    async fn delete_objects(&mut self, log: &mut ObjectLog) -> Result<(), Failure> {
        let mut remaining = Vec::new();
        for _ in 0..MAX_PASSES {
            remaining.clear();
            let objects = log.objects().clone();
            for (&number, object) in objects.iter().rev() {
                let deletion = self.executor.delete(object, &self.permissions).await;
                self.executor.check_reachable().await?;
                let is_gone =
                    self.histories.entry(object.operation.clone()).or_default().record(object, &deletion);
                if is_gone {
                    if matches!(deletion, Deletion::Done) {
                        self.tally.deleted += 1;
                    } else {
                        self.tally.not_found += 1;
                    }
                    log.remove(number);
                    log.flush().map_err(Failure::input)?;
                } else if let Deletion::Rejected(why) | Deletion::Postponed(why) = deletion {
                    remaining.push(format!("{object}: {}", why.lines().next().unwrap_or_default()));
                } else {
                    remaining
                        .push(format!("{object}: not found, and the service may have no such operation"));
                }
            }
            if remaining.is_empty() || remaining.len() == objects.len() {
                break;
            }
        }
        self.tally.remaining.extend(remaining);
        Ok(())
    }
}
