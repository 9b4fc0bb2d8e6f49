package source

// Installation is the App on one account.
type Installation struct {
	ID        int64
	Account   string
	Suspended bool
}
