package standin

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/crypto/ssh"
)

const sshKeyFolder = "pki/ssh/public/admin"

// convergeKeyPair imports the cluster's SSH key, and returns the name that launch templates give it, or "".
func (u *update) convergeKeyPair(ctx context.Context, c cluster) (string, error) {
	files, err := u.store.List(ctx, sshKeyFolder)
	switch {
	case err != nil:
		return "", err
	case len(files) > 1:
		return "", errors.New("exactly one 'admin' SSH public key can be specified when running with AWS")
	case c.spec.SSHKeyName != nil:
		return *c.spec.SSHKeyName, nil
	case len(files) == 0:
		return "", nil
	}
	text, err := u.store.Read(ctx, sshKeyFolder+"/"+files[0])
	if err != nil {
		return "", err
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(text)
	if err != nil {
		return "", err
	}
	name := "kubernetes." + c.name + "-" + ssh.FingerprintLegacyMD5(key)
	known, err := u.aws.EC2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: []ec2types.Filter{{Name: new("key-name"), Values: []string{name}}}})
	if err != nil || len(known.KeyPairs) > 0 {
		return name, err
	}
	u.noteChange("SSHKey/"+name, false)
	if u.apply {
		_, err = u.aws.EC2.ImportKeyPair(ctx, &ec2.ImportKeyPairInput{KeyName: &name, PublicKeyMaterial: text})
	}
	return name, err
}
