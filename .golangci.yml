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
          allow: [github.com/snug-dev/snug/aggregator/internal/core, github.com/snug-dev/snug/aggregator/internal/api]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal, desc: api imports only core}
        service:
          files: ["**/aggregator/internal/service/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/cli, desc: a service has no terminal}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/dashboard, desc: a service has no pages}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server, desc: a service reaches the server only through api}
            - {pkg: github.com/spf13, desc: a service has no flags}
            - {pkg: html, desc: a service has no pages}
        dashboard:
          files: ["**/aggregator/internal/dashboard/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/cli, desc: the dashboard knows nothing of the CLI}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server, desc: the dashboard reaches the server only through api}
        cli:
          files: ["**/aggregator/internal/cli/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server, desc: the CLI reaches the server only through api}
        server:
          files: ["**/aggregator/internal/server/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/cli, desc: the server knows nothing of the CLI}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/service, desc: services act with a user's rights}
            - {pkg: github.com/prometheus/client_golang/api, desc: only the import queries Prometheus}
        stages:
          files: ["**/aggregator/internal/server/**", "!**/server/app/**", "!$test"]
          list-mode: lax
          allow: # what is handed from stage to stage, and the state that several of them read
            - github.com/snug-dev/snug/aggregator/internal/server/stages/update
            - github.com/snug-dev/snug/aggregator/internal/server/stages/histories
            - github.com/snug-dev/snug/aggregator/internal/server/stages/harms
            - github.com/snug-dev/snug/aggregator/internal/server/stages/pools
            - github.com/snug-dev/snug/aggregator/internal/server/stages/savingsrecord
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/stages, desc: only app imports a stage}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/app, desc: nothing imports app}
            - {pkg: github.com/snug-dev/snug/aggregator/internal/dashboard, desc: only app may start the dashboard}
        plumbing:
          files: ["**/server/plumbing/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/stages, desc: plumbing knows no stage}
        histories:
          files: ["**/stages/ingest/**", "**/stages/owners/**", "**/stages/publish/**", "**/stages/resize/**"]
          deny:
            - {pkg: github.com/snug-dev/snug/aggregator/internal/server/stages/histories, desc: advice comes from the advisor}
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
      - {linters: [forbidigo], path-except: aggregator/internal/(core|server/stages/resize)/}
      - {linters: [forbidigo], path: _test\.go}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
