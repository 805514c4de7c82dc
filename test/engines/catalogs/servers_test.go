//go:build spark

package catalogs

import (
	"testing"

	"github.com/keyberg/keyberg/internal/testing/awstest"
	"github.com/keyberg/keyberg/internal/testing/hivetest"
	"github.com/keyberg/keyberg/internal/testing/mototest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/resttest"
	"github.com/keyberg/keyberg/internal/testing/s3test"
)

// A server keeps the tables of one kind of catalog.
type server struct {
	// settings are Iceberg's for the catalog, but for its type.
	settings map[string]string
	// warehouse is a folder, or else a URL in s3.
	warehouse string
	s3        *s3test.Server
	// namespaceSuffix follows a namespace's name in that of its folder.
	namespaceSuffix string
	// address is the value of keyberg-table's --catalog, and env is what else that needs.
	address string
	env     []string
}

var starters = map[string]func(*testing.T) *server{
	"rest": startREST, "jdbc": startJDBC, "hive": startHive, "hadoop": startHadoop, "glue": startGlue,
}

// serverOf starts a server when the first test needs it.
func (l *lab) serverOf(kind string) *server {
	if l.servers[kind] == nil {
		l.servers[kind] = starters[kind](l.owner)
	}
	return l.servers[kind]
}

func startREST(t *testing.T) *server {
	rest := resttest.Start(t)
	return &server{
		settings:  map[string]string{"uri": rest.URL.String()},
		warehouse: rest.Warehouse,
		address:   rest.URL.String(),
	}
}

func startJDBC(t *testing.T) *server {
	postgres := pgtest.Start(t)
	// Spark closes no catalog, so each session keeps its connections.
	postgres.Exec("ALTER SYSTEM SET max_connections = 500")
	postgres.Stop()
	postgres.Start()
	warehouse := t.TempDir()
	return &server{
		settings: map[string]string{
			"uri":                 "jdbc:postgresql://" + postgres.Address + "/postgres",
			"jdbc.user":           "test",
			"jdbc.password":       pgtest.Password,
			"jdbc.schema-version": "V1", // which has views
			"warehouse":           warehouse,
		},
		warehouse: warehouse,
		address:   "postgres://test@" + postgres.Address + "/postgres?sslmode=disable",
		env:       []string{"PGPASSWORD=" + pgtest.Password},
	}
}

func startHive(t *testing.T) *server {
	hive := hivetest.Start(t)
	return &server{
		settings:        map[string]string{"uri": hive.URL, "warehouse": "file:" + hive.Warehouse},
		warehouse:       hive.Warehouse,
		namespaceSuffix: ".db",
		address:         hive.URL,
	}
}

func startHadoop(t *testing.T) *server {
	warehouse := t.TempDir()
	return &server{
		settings:  map[string]string{"warehouse": warehouse},
		warehouse: warehouse,
		address:   "file://" + warehouse,
	}
}

func startGlue(t *testing.T) *server {
	const warehouse = "s3://" + s3test.Bucket + "/glue"
	moto := mototest.Start(t)
	s3 := s3test.Start(t)
	return &server{
		settings: map[string]string{
			"warehouse":            warehouse,
			"glue.endpoint":        moto,
			"s3.endpoint":          s3.URL,
			"s3.path-style-access": "true",
			"client.region":        awstest.Region,
			// moto ignores the version that a commit expects, and so would lose racing commits.
			"lock-impl": "OneLock",
		},
		warehouse:       warehouse,
		s3:              s3,
		namespaceSuffix: ".db",
		address:         "glue:",
		env:             []string{"AWS_ENDPOINT_URL_GLUE=" + moto, "AWS_ENDPOINT_URL_S3=" + s3.URL},
	}
}
