package fakegoogle

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"
)

// frameHeader is the length of a gRPC message's prefix: a compression flag and a size.
const frameHeader = 5

// transcode serves unary gRPC calls by passing them to rest as JSON. So the tap, its faults
// and Refusal work the same way for gRPC and REST.
func transcode(rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		method := methodAt(r.URL.Path)
		if method == nil {
			rest.ServeHTTP(w, r)
			return
		}
		payload, err := callAsJSON(rest, r, method)
		w.Header().Set("Content-Type", "application/grpc")
		w.WriteHeader(http.StatusOK)
		if err == nil {
			prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(payload)))
			_, _ = w.Write(append(prefix, payload...)) // The caller may have disconnected.
		}
		result := status.Convert(err)
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(int(result.Code())))
		w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(result.Message()))
		if details, err := proto.Marshal(result.Proto()); err == nil && len(result.Details()) > 0 {
			w.Header().Set(http.TrailerPrefix+"Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
		}
	})
}

// methodAt returns the method of a path like /package.Service/Method, or nil.
func methodAt(path string) protoreflect.MethodDescriptor {
	name := bytes.Replace(bytes.TrimPrefix([]byte(path), []byte("/")), []byte("/"), []byte("."), 1)
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	method, _ := found.(protoreflect.MethodDescriptor)
	return method
}

// callAsJSON returns the encoded reply to a gRPC request, or its error status.
func callAsJSON(rest http.Handler, r *http.Request, method protoreflect.MethodDescriptor) ([]byte, error) {
	in, out := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	frame, err := io.ReadAll(r.Body)
	validFrame := err == nil && len(frame) >= frameHeader && frame[0] == 0
	if !validFrame || proto.Unmarshal(frame[frameHeader:], in) != nil {
		return nil, status.Error(codes.Internal, "The sandbox takes one uncompressed message.")
	}
	body, err := protojson.Marshal(in)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	reply := httptest.NewRecorder()
	rest.ServeHTTP(reply, r)
	if reply.Code != http.StatusOK {
		return nil, statusOf(reply.Body.Bytes())
	}
	if err := protojson.Unmarshal(reply.Body.Bytes(), out); err != nil {
		return nil, err
	}
	return proto.Marshal(out)
}

// statusOf is the inverse of refusalOf. A body in any other format comes from a proxy, and means Unavailable.
func statusOf(body []byte) error {
	var refusal struct {
		Error struct {
			Message string
			Status  codes.Code
			Details []json.RawMessage
		}
	}
	if json.Unmarshal(body, &refusal) != nil || refusal.Error.Status == codes.OK {
		return status.Error(codes.Unavailable, string(body))
	}
	result := &spb.Status{Code: int32(refusal.Error.Status), Message: refusal.Error.Message}
	for _, text := range refusal.Error.Details {
		detail := new(anypb.Any)
		if err := protojson.Unmarshal(text, detail); err != nil {
			return err
		}
		result.Details = append(result.Details, detail)
	}
	return status.ErrorProto(result)
}
