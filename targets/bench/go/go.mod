module spanfuzz.example/bench

go 1.23
