package rotation

// firstCAOutages tells what follows from kOps ordering a bundle by key ID, the oldest first, whichever key signs.
func firstCAOutages(back *rollback) []string {
	const cause = "kOps puts the old CA first in every bundle, so a client that trusts only a bundle's first certificate "
	switch {
	case back == nil:
		return []string{cause + "fails from promote until it reads the bundle again after distrust."}
	case back.Promoted:
		return []string{cause + "fails until promote has ended."}
	}
	return nil
}
