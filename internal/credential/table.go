package credential

// kinds lists every kind of credential. To add one, write its file and add its line.
var kinds = []kind{
	clusterCAKind,
	serviceAccountKind,
	aggregatorCAKind,
	etcdCAKind,
	staticTokensKind,
	encryptionKeyKind,
	leafCertsKind,
	sshKeyKind,
	dockerConfigKind,
	ciliumPasswordKind,
	addonCAsKind,
}
