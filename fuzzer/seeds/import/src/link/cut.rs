//! Splits a long scenario into sequences. `needs` lists, for each step, the earlier steps that it depends on.

use std::collections::BTreeSet;

/// The maximum number of steps in a sequence.
pub const MAX_STEPS: usize = 32;

/// Splits the steps into consecutive pieces. Each cut breaks as few dependencies as possible, and on a tie comes as
/// late as possible.
pub fn in_order(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    while start < needs.len() {
        let broken = |&end: &usize| {
            let within_reach = needs[end..].iter().take(MAX_STEPS);
            within_reach.filter(|needed| needed.iter().any(|at| (start..end).contains(at))).count()
        };
        let end = match needs.len() - start {
            ..=MAX_STEPS => needs.len(),
            _ => (start + MAX_STEPS / 4..=start + MAX_STEPS).rev().min_by_key(broken).unwrap_or(needs.len()),
        };
        pieces.push((start..end).collect());
        start = end;
    }
    pieces
}

/// Splits the steps into pieces that repeat the earlier steps they depend on, so a login may appear in several. If a
/// chain of dependencies is too long, only its nearest steps are kept.
pub fn self_contained(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (mut pieces, mut piece) = (Vec::new(), BTreeSet::new());
    for position in 0..needs.len() {
        let mut group = with_needed(position, needs, &piece);
        if piece.len() + group.len() > MAX_STEPS {
            pieces.push(std::mem::take(&mut piece).into_iter().collect());
            group = with_needed(position, needs, &piece);
        }
        piece.extend(group);
    }
    if !piece.is_empty() {
        pieces.push(piece.into_iter().collect());
    }
    pieces
}

/// Returns a step and its dependencies that are not yet in `piece`. The result is limited to half a piece, which
/// leaves room for later steps.
fn with_needed(position: usize, needs: &[Vec<usize>], piece: &BTreeSet<usize>) -> Vec<usize> {
    let (mut group, mut next) = (vec![position], 0);
    while let Some(&step) = group.get(next) {
        for needed in &needs[step] {
            if group.len() < MAX_STEPS / 2 && !piece.contains(needed) && !group.contains(needed) {
                group.push(*needed);
            }
        }
        next += 1;
    }
    group
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_in_order_falls_between_groups() {
        let needs: Vec<Vec<usize>> =
            (0..70).map(|at| if at % 10 == 0 { vec![] } else { vec![at - 1] }).collect();
        let pieces = in_order(&needs);
        assert_eq!(pieces.iter().map(Vec::len).collect::<Vec<_>>(), [30, 30, 10]);
        assert_eq!(pieces.concat(), (0..70).collect::<Vec<_>>());
    }

    #[test]
    fn every_piece_holds_what_its_steps_need() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let needs = (0..rng.usize(..200))
                .map(|at| if at < 5 { vec![] } else { vec![0, rng.usize(at / 5 * 4..at) / 5] });
            let needs: Vec<Vec<usize>> = needs.collect();
            let pieces = self_contained(&needs);
            for piece in &pieces {
                assert!(piece.len() <= MAX_STEPS && piece.is_sorted());
                assert!(piece.iter().flat_map(|&at| &needs[at]).all(|needed| piece.contains(needed)));
            }
            assert_eq!(BTreeSet::from_iter(pieces.concat()).len(), needs.len());
        }
    }
}
