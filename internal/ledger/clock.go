package ledger

import (
	"cmp"
	"reflect"
	"time"
)

const (
	// clockTolerance is how far ahead of ours a writer's clock may be before its
	// times are set back.
	clockTolerance = time.Minute
	// unknownTerm is assumed of a lease in format 1, which stored no term.
	unknownTerm = 15 * time.Minute
)

// farAhead reports whether something that has happened is dated in the future.
func farAhead(happened, now time.Time) bool { return happened.After(now.Add(clockTolerance)) }

// writtenAt returns when the claim was last written, by its writer's clock.
func (c Claim) writtenAt() time.Time {
	if c.Holder == "" {
		return c.Until
	}
	return c.Until.Add(-cmp.Or(c.Term, unknownTerm))
}

// rewind makes a claim from a clock that was far ahead end one term from now.
// The lease is not taken at once, because its holder may be alive and renew it.
// The term is for a claim that has none.
func (c *Claim) rewind(now time.Time, term time.Duration) (changed bool) {
	if !farAhead(c.writtenAt(), now) {
		return false
	}
	c.Until = now
	if c.Holder != "" {
		c.Until = now.Add(cmp.Or(c.Term, term))
	}
	return true
}

// rewind sets back the times of a record that was written under a clock far
// ahead of ours. Each wait keeps the length that its writer meant.
func (r *Record) rewind(now time.Time, term time.Duration) (changed bool) {
	written := r.Lease.writtenAt()
	if r.Inbox.WokenAt.After(written) {
		written = r.Inbox.WokenAt
	}
	if !farAhead(written, now) {
		return false
	}
	lease, activeAt := r.Lease, r.ActiveAt
	setBack(reflect.ValueOf(r).Elem(), written.Sub(now), now)
	// If it is our clock that is wrong, an earlier ActiveAt would expire the preview.
	r.Lease, r.ActiveAt = lease, activeAt
	r.Lease.rewind(now, term)
	return true
}

// setBack moves every time under v that is far ahead of now, but not to before now.
func setBack(v reflect.Value, by time.Duration, now time.Time) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		if at, _ := reflect.TypeAssert[time.Time](v); farAhead(at, now) {
			v.Set(reflect.ValueOf(now.Add(max(0, at.Sub(now)-by))))
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		setBack(v.Elem(), by, now)
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			setBack(v.Index(i), by, now)
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			// UpdatedAt is by GitHub's clock.
			if field.IsExported() && field.Name != "UpdatedAt" {
				setBack(value, by, now)
			}
		}
	}
}
