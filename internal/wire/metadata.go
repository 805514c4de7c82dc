package wire

// The metadata that a request may carry. The daemon refuses any other name
// that begins with [MetadataPrefix].
const (
	MetadataPrefix = "keyberg-"
	// UserKey names the end user for whom the caller acts.
	UserKey = MetadataPrefix + "user"
	// SourceKey names the pod or job, for the audit log alone.
	SourceKey = MetadataPrefix + "source"
	// RequestIDKey ties together the audit lines of one request.
	RequestIDKey = MetadataPrefix + "request-id"

	// BinarySuffix, added to any of these names, carries text that is not
	// printable ASCII, which gRPC allows only under such a name.
	BinarySuffix = "-bin"
)

// MetadataName returns the name under which value can travel.
func MetadataName(key, value string) string {
	for i := range len(value) {
		if value[i] < ' ' || value[i] > '~' {
			return key + BinarySuffix
		}
	}
	return key
}
