/// The single-threaded runtime on which an executor and its tasks run.
pub struct Runtime {
    // The tasks are dropped first, while the runtime that they use still exists.
    tasks: tokio::task::LocalSet,
    runtime: tokio::runtime::Runtime,
}

impl Runtime {
    pub fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { tasks: tokio::task::LocalSet::new(), runtime })
    }

    /// Tasks that were spawned earlier make progress only during a call of this.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.tasks.block_on(&self.runtime, work)
    }
}
