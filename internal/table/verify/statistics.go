package verify

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/filetree"
)

// largeStatistics is the size above which such files take turns, since each is decrypted whole.
const largeStatistics = 2 << 20

func (r *run) checkStatistics(ctx context.Context, n *filetree.Node) error {
	object, err := r.table.OpenStored(ctx, n.File)
	if err != nil {
		return err
	}
	defer object.Close()
	if n.HasHeader, err = table.HasHeader(object); err != nil {
		return err
	} else if !n.HasHeader {
		return r.checkOtherStatistics(ctx, n.File)
	}
	if object.Size() > largeStatistics {
		r.large.Lock()
		defer r.large.Unlock()
	}
	header, content, err := r.table.DecryptStatistics(ctx, n.File, object)
	fault, isFault := errors.AsType[*table.Fault](err)
	lacksKey := isFault && fault.Problem == table.KeyMissing
	switch {
	case (err == nil || lacksKey) && !strings.EqualFold(header.TableUUID, r.table.TableUUID().String()):
		return n.Fault(Swapped, "in its place is a file of the table with the UUID %q", header.TableUUID)
	case err != nil:
		return err
	case header.FileName != path.Base(n.Path):
		return n.Fault(Swapped, "in its place is a copy of %q", header.FileName)
	case int64(len(content)) != n.Size:
		return n.Fault(table.Invalid, "its plaintext has %d bytes, and the table says %d", len(content), n.Size)
	}
	return nil
}

// checkOtherStatistics is for a file that the encrypting catalog did not write.
func (r *run) checkOtherStatistics(ctx context.Context, f table.File) error {
	object, err := r.table.Open(ctx, f)
	if fault, isFault := errors.AsType[*table.Fault](err); isFault && fault.Problem == table.KeyMissing {
		return errors.New("it is encrypted, but not by keyberg's catalog, and no way to find its key is known")
	} else if err != nil {
		return err
	}
	return object.Close()
}

func (r *run) noteStatistics() {
	if count := r.report.AuthenticatedStatistics; count > 0 {
		r.note("Among the authenticated files: %s, with name, table UUID and size.",
			text.Count(count, "encrypted statistics file"))
	}
}
