//go:build image

package deploy_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// testImageReader runs the chart's hub and reader, each from its image.
func testImageReader(t *testing.T, hubImage, readerImage builtImage) {
	table, ca, issuer := tabletest.Write(t, tabletest.Options{Files: 2}), certtest.NewCA(t), certtest.NewIssuer(t)
	keyring, pair, hubPort := emptyDir(t), ca.Server(), process.FreePorts(t)
	_, err := keyfile.Import(keyring+"/keyring.json", tabletest.KeyID, tabletest.MasterKey(), false)
	testutil.Must(t, err)
	giveToImageUser(t, keyring)
	giveToImageUser(t, table.Dir)

	loopback := func(port int) string { return fmt.Sprint("127.0.0.1:", port) }
	r := render(t, workingValues, lakeValues(table, issuer.URL, issuer.URL+"/keys", pgtest.Start(t).URL),
		fmt.Sprintf("reader: {config: {providers: {hub: {address: %q}}}}", loopback(hubPort)))
	start := func(role string, image builtImage, chartPort, port int, mounts map[string]string) runcDaemon {
		config := onLoopback(t, r.configs(role)[0].Data["keyberg.yaml"], chartPort, loopback(port))
		config = onLoopback(t, config, 9464, loopback(port+1))
		maps.Copy(mounts, map[string]string{
			"/etc/keyberg/config": filesVolume(t, "keyberg.yaml", config),
			"/etc/keyberg/tls": filesVolume(t, "tls.crt", certtest.Read(t, pair.CertFile),
				"tls.key", certtest.Read(t, pair.KeyFile)),
			accessFolder:         filesVolume(t, "groups.txt", lakeGroups, "hive.json", lakePolicies()),
			serviceAccountFolder: filesVolume(t, "ca.crt", certtest.Read(t, issuer.CAFile), "token", "dummy"),
		})
		return runcContainer{
			image:    image,
			readOnly: mounts,
			writable: map[string]string{"/run/keyberg": emptyDir(t)},
		}.serve(t)
	}
	start("hub", hubImage, 7443, hubPort, map[string]string{"/etc/keyberg/keyring": keyring, lakeFolder: table.Dir})
	port := process.FreePorts(t)
	reader := start("reader", readerImage, 8815, port, map[string]string{
		"/etc/keyberg/hub":   filesVolume(t, "ca.crt", certtest.Read(t, ca.File)),
		"/etc/keyberg/token": filesVolume(t, "token", issuer.Token("system:serviceaccount:keyberg:keyberg-reader")),
		lakeFolder:           table.Dir,
	})
	wantConfined(t, reader)
	wantRestrictedReads(t, loopback(port), ca, issuer.Token(sparkAccount),
		issuer.Token("system:serviceaccount:finance:spark"))

	testutil.Must(t, reader.Process.Signal(syscall.SIGTERM))
	testutil.Must(t, reader.Wait())
}

func giveToImageUser(t *testing.T, folder string) {
	t.Helper()
	testutil.Must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, 65532, 65532)
	}))
}
