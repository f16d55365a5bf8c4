# The flags of every job; see docs/config.md. What a workflow passes wins over them.
version: 1
defaults:
  commands:
    # When the nightly job rotates: before the weekly one has cause to fail.
    rotate:
      fail-within: 120d
      max-age: 335d
    inspect:
      fail-within: 90d
      max-age: 365d
# Once there are entries, each cluster needs one.
# clusters:
#   prod.example.com:
#     max-surge: 10%
#     window: Mon-Fri 01:00-06:00 UTC
#     soak: 2d
#   dev.example.com:
#     state: s3://example-state-dev
