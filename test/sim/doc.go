// Package sim is the fault simulation. It runs the production manager, sweep
// and leases against in-memory models of GitHub, Google and the ledger's
// storage, in virtual time.
//
// Every pass, sweep and webhook is a coroutine that yields at each outside
// call. One seeded scheduler orders them and chooses the faults, so a seed
// replays exactly:
//
//	go test ./test/sim -run TestSoak -schedules 100000 -seed 1 -v -timeout 0
package sim
