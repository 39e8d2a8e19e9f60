module spanfuzz.example/gateway

go 1.23
