version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import directions of docs/design/architecture.md. In lax mode the longer match wins.
    depguard:
      rules:
        lanes:
          list-mode: strict
          files: ["${base-path}/lanes/**", "!$test"]
          allow: [hooklane/internal/backlog, hooklane/internal/cancellation, hooklane/internal/fair, hooklane/internal/invariant, hooklane/internal/model, cmp$, container/heap$, errors$, fmt$, iter$, maps$, math$, math/rand/v2$, slices$, time$]
        foundations:
          list-mode: lax
          files: ["${base-path}/wal/**", "${base-path}/resolver/**", "${base-path}/internal/**", "!$test"]
          allow: [hooklane/internal/]
          deny:
            - {pkg: hooklane/, desc: "wal, resolver and internal import only internal"}
        dataplane:
          list-mode: lax
          files: ["${base-path}/dataplane/**"]
          allow: [hooklane/dataplane/, hooklane/internal/, hooklane/lanes, hooklane/resolver, hooklane/wal]
          deny:
            - {pkg: hooklane/, desc: "the planes meet only on topics"}
        controlplane:
          list-mode: lax
          files: ["${base-path}/controlplane/**"]
          allow: [hooklane/controlplane/, hooklane/deploy/outbox, hooklane/internal/, hooklane/resolver]
          deny:
            - {pkg: hooklane/, desc: "the planes meet only on topics"}
        front-ends:
          list-mode: lax
          files: ["${base-path}/controlplane/{api,rpc,svix,portal,frontend}/**", "!$test"]
          allow:
            - hooklane/controlplane/auth
            - hooklane/controlplane/frontend
            - hooklane/controlplane/rpc/hooklane
            - hooklane/controlplane/service
            - hooklane/internal/connlimit
            - hooklane/internal/event
            - hooklane/internal/jsonscan
            - hooklane/internal/fair
            - hooklane/internal/model
            - hooklane/internal/seal
            - hooklane/internal/task
          deny:
            - {pkg: hooklane/, desc: "a front end decodes, calls the service and encodes"}
            - {pkg: net/http/httptest, desc: "a front end calls the service, not another front end"}
            - {pkg: database/sql, desc: "only the service reaches the stores"}
        service:
          list-mode: lax
          files: ["${base-path}/controlplane/service/**", "!$test"]
          deny:
            - {pkg: net/http$, desc: "HTTP is the front ends' business"}
            - {pkg: github.com/danielgtaylor/huma, desc: "HTTP is the front ends' business"}
        stores:
          list-mode: lax
          files: ["${base-path}/controlplane/{registry,store,history,recorder,replay,notify,relay}/**", "!$test"]
          deny:
            - {pkg: hooklane/controlplane/auth, desc: "the service authorizes, and passes a tenancy.Scope"}
            - {pkg: hooklane/controlplane/service, desc: "the service calls these packages, not they the service"}
        loadtest:
          list-mode: lax
          files: ["${base-path}/loadtest/**"]
          allow: [hooklane/loadtest, hooklane/internal/]
          deny:
            - {pkg: hooklane/, desc: "load tests use only what users can reach, and internal"}
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [hooklane]
