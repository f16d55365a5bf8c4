package realmachine

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"rotator/integration/lab/cloud"
)

// These are on each machine's own loopback.
const (
	metadataAddress = "127.0.0.1:28010"
	stsAddress      = "127.0.0.1:28011"
	assetsAddress   = "127.0.0.1:28012"
)

const (
	// authorityFile, in /lab, vouches for stsAddress.
	authorityFile = "aws-ca.crt"
	account       = "123456789012"
)

// awsEnv points a machine's programs at its own services. It holds no key: they ask the metadata service.
func (s *Site) awsEnv() []string {
	return []string{
		cloud.EndpointVariable + "=" + s.Moto,
		"AWS_ENDPOINT_URL_STS=https://" + stsAddress,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + metadataAddress,
		"SSL_CERT_FILE=/lab/" + authorityFile,
	}
}

// front passes a machine's requests on to moto, and changes nothing but the assets of a nodeupconfig.yaml.
func front(moto *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(moto) },
		ErrorLog: log.New(io.Discard, "", 0), // a machine that ends cancels its requests
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode != http.StatusOK || !strings.HasSuffix(response.Request.URL.Path, "/nodeupconfig.yaml") {
				return nil
			}
			defer response.Body.Close()
			config, err := io.ReadAll(response.Body)
			if err != nil {
				return err
			}
			config, err = withStubAssets(config)
			response.Body = io.NopCloser(bytes.NewReader(config))
			response.Header = http.Header{"Content-Length": {strconv.Itoa(len(config))}} // without the original's checksums
			return err
		},
	}
}

// metadata is the instance metadata service, as far as kOps' programs ask it.
func (m *Machine) metadata() http.Handler {
	const credentials = "meta-data/iam/security-credentials/"
	document, _ := json.Marshal(map[string]string{
		"instanceId": m.ID, "accountId": account, "region": cloud.Region, "availabilityZone": m.Zone, "privateIp": m.PrivateIP,
	})
	mux := http.NewServeMux()
	for path, answer := range map[string]string{
		"dynamic/instance-identity/document":    string(document),
		"meta-data/instance-id":                 m.ID,
		"meta-data/instance-type":               m.Type,
		"meta-data/local-hostname":              m.ID + ".ec2.internal",
		"meta-data/local-ipv4":                  m.PrivateIP,
		"meta-data/placement/availability-zone": m.Zone,
		credentials + "{$}":                     m.Role,
	} {
		mux.HandleFunc("GET /latest/"+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })
	}
	mux.HandleFunc("GET /latest/"+credentials+m.Role, m.serveCredentials)
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		const lifetime = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
		w.Header().Set(lifetime, r.Header.Get(lifetime))
		_, _ = io.WriteString(w, "lab")
	})
	return mux
}

// serveCredentials names the session after the instance, as EC2 does. That is how kops-controller knows a node.
func (m *Machine) serveCredentials(w http.ResponseWriter, r *http.Request) {
	assumed, err := sts.NewFromConfig(m.site.AWS.Config).AssumeRole(r.Context(), &sts.AssumeRoleInput{
		RoleArn: new("arn:aws:iam::" + account + ":role/" + m.Role), RoleSessionName: &m.ID,
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	keys := assumed.Credentials
	_ = json.NewEncoder(w).Encode(map[string]string{
		"Code": "Success", "AccessKeyId": *keys.AccessKeyId, "SecretAccessKey": *keys.SecretAccessKey,
		"Token": *keys.SessionToken, "Expiration": keys.Expiration.Format(time.RFC3339),
	})
}
