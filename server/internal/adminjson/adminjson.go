// Package adminjson serves the admin API as JSON over HTTP.
//
// It only translates: each route fills in a gRPC request, and the call then takes
// the same way as one that came by gRPC.
package adminjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/protofield"
	"github.com/keyberg/keyberg/internal/base/text"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

const maxBody = 64 << 10

// A route's body fills the request's field of this name, or else the request itself.
type route struct {
	pattern, method string
	body            protoreflect.Name
}

var routes = []route{
	{"GET /v1/status", "Status", ""},
	{"POST /v1/purge", "Purge", ""},
	{"GET /v1/resource-groups", "ListResourceGroups", ""},
	{"POST /v1/resource-groups", "CreateResourceGroup", "group"},
	{"GET /v1/resource-groups/{path}", "GetResourceGroup", ""},
	{"PATCH /v1/resource-groups/{path}", "UpdateResourceGroup", "group"},
	{"DELETE /v1/resource-groups/{path}", "DeleteResourceGroup", ""},
	{"GET /v1/selectors", "ListSelectors", ""},
	{"POST /v1/selectors", "CreateSelector", "selector"},
	{"GET /v1/selectors/{id}", "GetSelector", ""},
	{"PATCH /v1/selectors/{id}", "UpdateSelector", "selector"},
	{"DELETE /v1/selectors/{id}", "DeleteSelector", ""},
	{"GET /v1/work", "ListWork", ""},
	{"POST /v1/work/cancel", "CancelWork", ""},
	{"POST /v1/index/dismiss", "DismissTable", ""},
	{"POST /v1/index/accept", "AcceptTable", ""},
}

// Handler serves every method of admin, each through intercept.
func Handler(admin pb.AdminServiceServer, intercept grpc.UnaryServerInterceptor) http.Handler {
	mux, methods := http.NewServeMux(), pb.AdminService_ServiceDesc.Methods
	for _, route := range routes {
		method := methods[slices.IndexFunc(methods,
			func(m grpc.MethodDesc) bool { return m.MethodName == route.method })]
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			md := metadata.MD{}
			for name, values := range r.Header {
				md.Append(name, values...)
			}
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			decode := func(req any) error { return route.decode(r, req.(proto.Message).ProtoReflect()) }
			resp, err := method.Handler(admin, metadata.NewIncomingContext(r.Context(), md), decode, intercept)
			reply(w, resp, err)
		})
	}
	// A browser would present its certificate on any page's behalf.
	return http.NewCrossOriginProtection().Handler(mux)
}

func (route route) decode(r *http.Request, req protoreflect.Message) error {
	target := req
	if route.body != "" {
		target = req.Mutable(req.Descriptor().Fields().ByName(route.body)).Message()
	}
	body, err := io.ReadAll(text.NewReader(r.Body))
	if err == nil && len(bytes.TrimSpace(body)) > 0 {
		err = protojson.Unmarshal(body, target.Interface())
	}
	if err != nil {
		return fmt.Errorf("the body is no %s in JSON: %w", target.Descriptor().Name(), err)
	}
	if mask := req.Descriptor().Fields().ByName("update_mask"); mask != nil {
		req.Set(mask, protoreflect.ValueOfMessage(maskOf(body, target.Descriptor()).ProtoReflect()))
	}
	parameters, err := parametersOf(r)
	for name, value := range parameters {
		err = errors.Join(err, protofield.Set(target, name, value))
	}
	return err
}

// maskOf names the settings that a body has, so that null clears one.
func maskOf(body []byte, message protoreflect.MessageDescriptor) *fieldmaskpb.FieldMask {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(body, &members) // it has parsed once, or is empty
	mask := &fieldmaskpb.FieldMask{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if field := protofield.Find(message, name); field != nil && field.Index() > 0 {
			mask.Paths = append(mask.Paths, string(field.Name()))
		}
	}
	return mask
}

func parametersOf(r *http.Request) (map[string]string, error) {
	parameters := map[string]string{}
	for name, values := range r.URL.Query() {
		if r.Method == http.MethodPost || r.Method == http.MethodPatch || len(values) > 1 {
			return nil, fmt.Errorf("the parameter %s is given twice, or belongs in the body", fault.Quote(name))
		}
		parameters[name] = values[0]
	}
	for _, name := range []string{"path", "id"} {
		if value := r.PathValue(name); value != "" {
			parameters[name] = value
		}
	}
	return parameters, nil
}

func reply(w http.ResponseWriter, resp any, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	var body json.RawMessage
	if err == nil {
		body, err = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(resp.(proto.Message))
	}
	if err == nil {
		_ = json.NewEncoder(w).Encode(body) // only the caller's leaving can fail it
		return
	}
	// What is no status came from decoding.
	code, reason, message := http.StatusBadRequest, string(fault.InvalidRequest), err.Error()
	if s, ok := status.FromError(err); ok {
		code, message = cmp.Or(httpStatuses[s.Code()], http.StatusInternalServerError), s.Message()
		for _, detail := range s.Details() {
			if info, ok := detail.(*errdetails.ErrorInfo); ok {
				reason = info.GetReason()
			}
		}
	}
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]string{"reason": reason, "message": message})
}

// httpStatuses has the codes that are no internal error.
var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:  http.StatusBadRequest,
	codes.Unauthenticated:  http.StatusUnauthorized,
	codes.PermissionDenied: http.StatusForbidden,
	codes.NotFound:         http.StatusNotFound,
	codes.Unavailable:      http.StatusServiceUnavailable,
}
