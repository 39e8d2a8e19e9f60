//! Shared memory for LLMP that does not leak, even after `kill -9`.

use libafl_bolts::Error;
use libafl_bolts::shmem::{ShMem, ShMemId, ShMemProvider, UnixShMem};

/// The size of LLMP's first page. Memory is used only as a page is written.
const PAGE_SIZE: usize = 1 << 20;

/// Checks that the pages of the broker and its clients can be created. A client that fails at this has no way to
/// tell the launcher why.
pub fn check_available(clients: usize) -> std::io::Result<()> {
    let mut pages = Vec::new();
    for _ in 0..clients + 2 {
        pages.push(ShmProvider.new_shmem(PAGE_SIZE).map_err(|_| std::io::Error::last_os_error())?);
    }
    Ok(())
}

/// Provides System V segments that are marked for removal as soon as they are created. Linux still lets other
/// processes attach to such a segment, and frees it when the last one detaches or dies.
#[derive(Clone, Debug, Default)]
pub struct ShmProvider;

impl ShMemProvider for ShmProvider {
    type ShMem = UnixShMem;

    fn new() -> Result<Self, Error> {
        Ok(Self)
    }

    fn new_shmem(&mut self, size: usize) -> Result<UnixShMem, Error> {
        let page = UnixShMem::new(size)?;
        // SAFETY: IPC_RMID reads no buffer, and the segment stays mapped.
        unsafe { libc::shmctl(page.id().into(), libc::IPC_RMID, std::ptr::null_mut()) };
        Ok(page)
    }

    fn shmem_from_id_and_size(&mut self, id: ShMemId, size: usize) -> Result<UnixShMem, Error> {
        UnixShMem::shmem_from_id_and_size(id, size)
    }
}
