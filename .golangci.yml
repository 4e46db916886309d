version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - testableexamples
    - testifylint
    - thelper
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        test-support:
          files:
            - "!$test"
            - "!**/bench/**"
            - "!**/bustest/**"
            - "!**/examples/**"
            - "!**/internal/redistest/**"
            - "!**/internal/chaos/**"
          deny:
            - pkg: github.com/alicebob/miniredis
              desc: users would compile it into their programs
            - pkg: github.com/stretchr/testify
              desc: users would compile it into their programs
            - pkg: github.com/redisbus/redisbus/internal/redistest
              desc: users would compile it into their programs
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - encoded-compare # tests of a wire format compare exact bytes
    thelper:
      test:
        begin: false # a test's body, run on several servers, is not a helper
      benchmark:
        begin: false
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Examples are pasted into the manual, where named parameters teach.
      - path: _test\.go$
        linters: [revive]
        text: "unused-parameter|context-as-argument"

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/redisbus/redisbus

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
