//! Grafted into futures-util: each future in a `FuturesUnordered` keeps the channel item that it was pushed for.
//! `for_each_concurrent`, `buffered` and `buffer_unordered` are built on that type.

mod branch;

pub(crate) use self::branch::Branch;
