version: 1
defaults:
  state: s3://example-state
  max-surge: 20%
  strict: true
  commands:
    rotate:
      timeout: 330m
      except: [tokens, leaf-certs]
clusters:
  prod.example.com:
    max-surge: 1
    timeout: 2h
    commands:
      rollback:
        max-surge: 50%
  dev.example.com:
    state: s3://example-dev
    except: []
  test.example.com:
