module spanfuzz.example/specimen

go 1.23
