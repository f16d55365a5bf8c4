version: 2
project_name: rotator

builds:
  - main: ./cmd/rotator
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    # Without -trimpath the host's build shares Go's ordinary cache.
    ldflags: ["-s -w -X rotator/internal/cli.releaseVersion={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    name_template: "rotator_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE, README*, docs, deploy/iam, deploy/github]

checksum:
  name_template: checksums.txt

snapshot:
  version_template: '{{ envOrDefault "VERSION" "devel" }}'

changelog:
  disable: true
