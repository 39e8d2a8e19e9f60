module spanfuzz.example/fragile

go 1.23
