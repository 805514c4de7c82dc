module github.com/keyberg/keyberg/bench

go 1.26.0

require (
	filippo.io/age v1.3.2
	github.com/keyberg/keyberg v0.0.0
	github.com/tink-crypto/tink-go/v2 v2.9.0
	golang.org/x/sync v0.25.0
	google.golang.org/grpc v1.86.0
)

require (
	filippo.io/hpke v0.4.0 // indirect
	github.com/go-jose/go-jose/v4 v4.1.8 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/hashicorp/golang-lru/v2 v2.0.7 // indirect
	golang.org/x/crypto v0.59.0 // indirect
	golang.org/x/net v0.63.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	golang.org/x/time v0.16.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20261208174415-ec42e8b014cb // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace github.com/keyberg/keyberg => ../
