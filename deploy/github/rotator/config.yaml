# The flags of every job; see docs/config.md. What a workflow passes wins over them.
version: 1
defaults:
  commands:
    inspect:
      fail-within: 90d
      max-age: 365d
# Once there are entries, each cluster needs one.
# clusters:
#   prod.example.com:
#     max-surge: 10%
#   dev.example.com:
#     state: s3://example-state-dev
