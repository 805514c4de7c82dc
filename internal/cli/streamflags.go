package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/client"
)

// streamFlags are what encrypt and decrypt share.
type streamFlags struct {
	keyID   string
	keyFile string // set for the raw form
	aad     []byte
	output  output
}

// bind makes cmd such a command.
func (f *streamFlags) bind(cmd *cobra.Command, run call) {
	connect(cmd, run).keyIDFlag(cmd, &f.keyID, "key-id", "the master key's `ID`, for a sealed file")
	cmd.Flags().Func("key-file", "the `FILE` that holds your own key in base64, for a raw stream", into(&f.keyFile, nonEmpty))
	aadFlags(cmd, &f.aad)
	f.output.path = standardStream
	cmd.Flags().FuncP("output", "o", "the `FILE` to write, which appears whole or not at all (default: standard output)", into(&f.output.path, parseOutput))
	cmd.Flags().BoolVar(&f.output.force, "force", false, "let -o replace a file")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return errors.New("there is more than one input; name the output with -o")
		}
		return nil
	}
}

func oneForm(cmd *cobra.Command) error {
	return cmp.Or(excludes(cmd, "key-id", "key-file"), oneAAD(cmd))
}

// checkOutput refuses an output that would destroy what it is made from.
func (f *streamFlags) checkOutput(con console, in *input) error {
	out := f.output.info(con)
	switch {
	case sameFile(out, in.info):
		return errOutputIsInput
	case sameFile(out, infoAt(f.keyFile)):
		return errors.New("the output is the same file as --key-file; write to another file")
	}
	return nil
}

// form returns the form that the flags choose. Only a raw stream has a use for
// its ciphertextLength, and only to decrypt.
func (f *streamFlags) form(ciphertextLength int64) (client.Form, error) {
	if f.keyFile == "" {
		return client.Sealed{KeyID: f.keyID, AAD: f.aad}, nil
	}
	key, err := readKeyFile(f.keyFile)
	if err != nil {
		return nil, err
	}
	return client.Raw{Key: key, AADPrefix: f.aad, CiphertextLength: ciphertextLength}, nil
}
