package firestore

import (
	"crypto/rand"
	"path"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	fieldGroup   = "group"
	fieldExpires = "expires"
	fieldBody    = "body"
	// fieldNonce differs in every write, because Firestore keeps the update
	// time of a document that a write leaves unchanged.
	fieldNonce = "nonce"
)

func encode(name string, doc ledger.Document) *pb.Document {
	fields := map[string]*pb.Value{
		fieldGroup: stringValue(doc.Group),
		fieldBody:  stringValue(string(doc.Body)),
		fieldNonce: stringValue(rand.Text()),
	}
	if !doc.Expires.IsZero() {
		fields[fieldExpires] = timeValue(doc.Expires)
	}
	return &pb.Document{Name: name, Fields: fields}
}

func decode(stored *pb.Document) ledger.Document {
	fields := stored.GetFields()
	doc := ledger.Document{
		ID:      path.Base(stored.GetName()),
		Group:   fields[fieldGroup].GetStringValue(),
		Body:    []byte(fields[fieldBody].GetStringValue()),
		Version: versionAt(stored.GetUpdateTime()),
	}
	if len(doc.Body) == 0 {
		// The document is damaged. Its copy keeps whatever fields it has.
		doc.Body, _ = protojson.Marshal(stored)
	}
	if expires := fields[fieldExpires].GetTimestampValue(); expires != nil {
		doc.Expires = expires.AsTime()
	}
	return doc
}

func versionAt(updated *timestamppb.Timestamp) ledger.Version {
	return ledger.Version(updated.AsTime().Format(time.RFC3339Nano))
}

// stillAt returns the precondition that a document exists at version. No
// document can be at a version that versionAt did not make.
func stillAt(version ledger.Version) (*pb.Precondition, error) {
	updated, err := time.Parse(time.RFC3339Nano, string(version))
	if err != nil {
		return nil, ledger.ErrConflict
	}
	return &pb.Precondition{ConditionType: &pb.Precondition_UpdateTime{UpdateTime: timestamppb.New(updated)}}, nil
}

func stringValue(s string) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: s}}
}

func timeValue(t time.Time) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_TimestampValue{TimestampValue: timestamppb.New(t.Truncate(time.Microsecond))}}
}
