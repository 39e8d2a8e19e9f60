module spanfuzz.example/abandoned

go 1.23
