// Package mutants shows that the simulation finds bugs in the product. Each test
// plants one bug with the go command's -overlay, which changes no file, and
// requires a named invariant of test/sim to catch it:
//
//	go test ./test/mutants -v
//
// When the product's code moves, aim the row in table_test.go at its new place.
package mutants
