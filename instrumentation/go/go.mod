module spanfuzz

// Older than any Go that the agent supports, so that an old toolchain can still say so.
go 1.21
