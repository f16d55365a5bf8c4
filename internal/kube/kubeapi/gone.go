package kubeapi

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// isGone is true only of an API server's own word that this object does not exist. A webhook
// may refuse with 404 too, and so do a proxy and a server that does not serve the resource.
func isGone(name string, err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// ignoreGone is for every request about one object.
func ignoreGone(name string, err error) error {
	if isGone(name, err) {
		return nil
	}
	return err
}

// ignoreUnserved is for a read of a path that a cluster may lack, whose 404 names no object.
func ignoreUnserved(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
