module github.com/keyberg/keyberg/bench

go 1.26.0

require (
	github.com/keyberg/keyberg v0.0.0
	golang.org/x/sync v0.25.0
	google.golang.org/grpc v1.86.0
)

require (
	golang.org/x/net v0.63.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20261208174415-ec42e8b014cb // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace github.com/keyberg/keyberg => ../
