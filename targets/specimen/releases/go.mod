module spanfuzz.example/releases

go 1.23
