version: "2"

run:
  timeout: 30m
  build-tags: [e2e, guests, record]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard: # docs/architecture.md draws this
      rules:
        core:
          files: ["**/aggregator/internal/core/**", "!$test"]
          list-mode: lax
          allow: [github.com/snug-dev/snug/aggregator/internal/core]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal, desc: core imports only core and pkg}
            - {pkg: k8s.io/client-go, desc: core has no client}
            - {pkg: github.com/nats-io, desc: core has no client}
            - {pkg: k8s.io/utils/clock, desc: core is handed the time}
            - {pkg: os, desc: core does no I/O}
            - {pkg: net, desc: core does no I/O}
            - {pkg: io, desc: core does no I/O}
            - {pkg: log, desc: core does no I/O}
        kube:
          files: ["**/aggregator/internal/kube/**"]
          list-mode: lax
          allow: [github.com/snug-dev/snug/aggregator/internal/core, github.com/snug-dev/snug/aggregator/internal/kube]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal, desc: kube imports only core}
        api:
          files: ["**/aggregator/internal/api/**"]
          list-mode: lax
          allow: [github.com/snug-dev/snug/aggregator/internal/core]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal, desc: api imports only core}
        cli:
          files: ["**/aggregator/internal/cli/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server, desc: the CLI reaches the server only through api}
        server:
          files: ["**/aggregator/internal/server/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/cli, desc: the server knows nothing of the CLI}
            - {pkg: github.com/prometheus/client_golang/api, desc: only the CLI queries Prometheus}
        stages:
          files: ["**/aggregator/internal/server/**", "!**/server/app/**", "!$test"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/ingest, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/imports, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/owners, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/advisor, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/publish, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/resize, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/idlenodes, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/checkpoint, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/exporter, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/readapi, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/app, desc: only app imports a stage}
        histories:
          files: ["**/server/ingest/**", "**/server/owners/**", "**/server/publish/**", "**/server/resize/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/histories, desc: advice comes from the advisor}
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|After|Sleep|NewTicker|NewTimer)$', msg: this package is handed the time}
    errorlint:
      errorf: false # %v hides a cause from callers on purpose
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling] # Close, Flush, Remove and printing
    rules:
      - {linters: [forbidigo], path-except: aggregator/internal/(core|server/resize)/}
      - {linters: [forbidigo], path: _test\.go}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
