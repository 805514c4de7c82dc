package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/apache/thrift/lib/go/thrift"
)

// The one call is written out here, since the metastore's generated client has
// 200,000 lines. The numbers are the fields' in hive_metastore.thrift.
const (
	hiveGetTable = "get_table_req"
	maxHiveReply = 16 << 20
)

func askHive(ctx context.Context, catalog *url.URL, name []string) (entry, error) {
	if len(name) != 2 {
		return entry{}, errors.New("name a table of Hive as DATABASE.TABLE")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(catalog.Hostname(), cmp.Or(catalog.Port(), "9083")))
	if err != nil {
		return entry{}, fmt.Errorf("%w; check --catalog", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	p := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), &thrift.TConfiguration{MaxMessageSize: maxHiveReply, TBinaryStrictRead: new(true)})
	var r hiveReply
	if _, err := thrift.NewTStandardClient(p, p).Call(ctx, hiveGetTable, &hiveCall{database: name[0], table: name[1]}, &r); err != nil {
		return entry{}, fmt.Errorf("%s; check that it is a Hive metastore of 2.3 or later, without Kerberos or TLS", cmp.Or(ctx.Err(), err).Error())
	}
	return r.entry()
}

// A hiveCall is get_table_req's arguments.
type hiveCall struct{ database, table string }

func (c *hiveCall) Write(ctx context.Context, p thrift.TProtocol) error {
	// The binary protocol writes nothing for the start and end of a struct or the end of a field.
	return errors.Join(
		p.WriteFieldBegin(ctx, "req", thrift.STRUCT, 1),
		p.WriteFieldBegin(ctx, "dbName", thrift.STRING, 1), p.WriteString(ctx, c.database),
		p.WriteFieldBegin(ctx, "tblName", thrift.STRING, 2), p.WriteString(ctx, c.table),
		p.WriteFieldStop(ctx), p.WriteFieldStop(ctx),
	)
}

func (*hiveCall) Read(context.Context, thrift.TProtocol) error { return errors.ErrUnsupported }

// A hiveReply is what is needed of get_table_req's result.
type hiveReply struct {
	parameters map[string]string
	failure    error
}

func (*hiveReply) Write(context.Context, thrift.TProtocol) error { return errors.ErrUnsupported }

func (r *hiveReply) Read(ctx context.Context, p thrift.TProtocol) error {
	r.parameters = map[string]string{}
	parameters := field{thrift.MAP, func() error {
		_, _, size, err := p.ReadMapBegin(ctx)
		for ; err == nil && size > 0; size-- {
			var name string
			if name, err = p.ReadString(ctx); err == nil {
				r.parameters[name], err = p.ReadString(ctx)
			}
		}
		return err
	}}
	exception := func(format string) field {
		return structField(ctx, p, fields{1: {thrift.STRING, func() error {
			message, err := p.ReadString(ctx)
			r.failure = fmt.Errorf(format, message)
			return err
		}}})
	}
	return structField(ctx, p, fields{
		0: structField(ctx, p, fields{1: structField(ctx, p, fields{9: parameters})}),
		1: exception("the metastore failed: %.300q"),
		2: exception("the metastore has no such table: %.300q"),
	}).read()
}

func (r *hiveReply) entry() (entry, error) {
	if r.failure != nil {
		return entry{}, r.failure
	}
	found := Found{MetadataPath: r.parameters["metadata_location"], KeyID: r.parameters["encryption.key-id"]}
	if !strings.EqualFold(r.parameters["table_type"], "iceberg") || found.MetadataPath == "" {
		return entry{}, errors.New("it is not an Iceberg table")
	}
	if text, ok := r.parameters["metadata_hash"]; ok {
		var err error
		if found.Hash, err = base64.StdEncoding.DecodeString(text); err != nil || len(found.Hash) != sha256.Size {
			return entry{}, errors.New("its metadata_hash in the metastore is not a SHA-256 in base64; find out who changed it")
		}
	}
	return entry{Found: found}, nil
}

type field struct {
	kind thrift.TType
	read func() error
}

type fields map[int16]field

// structField reads the wanted fields of a struct, and skips the others.
func structField(ctx context.Context, p thrift.TProtocol, wanted fields) field {
	return field{thrift.STRUCT, func() error {
		for {
			_, kind, id, err := p.ReadFieldBegin(ctx)
			if err != nil || kind == thrift.STOP {
				return err
			}
			if f := wanted[id]; f.kind == kind {
				err = f.read()
			} else {
				err = p.Skip(ctx, kind)
			}
			if err != nil {
				return err
			}
		}
	}}
}
