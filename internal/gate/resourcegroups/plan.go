package resourcegroups

// A Policy is how a group chooses among its children.
type Policy string

// The policies.
const (
	Fair          Policy = "fair"
	Weighted      Policy = "weighted"
	WeightedFair  Policy = "weighted_fair"
	QueryPriority Policy = "query_priority"
)

// Limits are a group's settings, with the defaults filled in. A rate or share of zero is no limit.
type Limits struct {
	Hard, Soft, MaxQueued int
	Policy                Policy
	Weight                int

	RequestsPerSecond, KMSCallsPerSecond int
	BytesPerSecond                       int64
	CachePercent                         float64
}

// A Step is one level on the way from a root to a request's group.
type Step struct {
	// Declared is the dotted path of the group as it is declared, as in "global.${USER}".
	Declared string
	// Name is this level's own, with its variables filled in.
	Name string
}
