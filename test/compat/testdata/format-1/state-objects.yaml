---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    analysis.crane.io/resource-recommendation: |
      containers:
      - containerName: app
        target:
          cpu: 198m
          memory: 887Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"198m","memory":"887Mi"},"limits":{"cpu":"792m","memory":"1774Mi"},"safeLimits":{"cpu":"483m","memory":"780Mi"},"reason":{"cpu":"198m
      for a risk of 1% of minutes above it; in 3 days the median minute used 63m and
      the busiest 289m.","memory":"887Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 775Mi."}},{"name":"proxy","role":"app","requests":{"cpu":"125m","memory":"125Mi"},"limits":{"cpu":"500m","memory":"250Mi"},"safeLimits":{"cpu":"138m","memory":"64Mi"},"reason":{"cpu":"70m
      for a risk of 1% of minutes above it; in 3 days the median minute used 29m and
      the busiest 76m. Raised to cpu-min, 125m.","memory":"83Mi for a risk of 5% of
      days with a peak above it; in 3 days the highest peak was 63Mi. Raised to mem-min,
      125Mi."}}]}'
  labels:
    app: api-0
  name: api-0
  namespace: state
spec:
  progressDeadlineSeconds: 600
  replicas: 3
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: api-0
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: api-0
    spec:
      containers:
      - image: example.com/app:1
        imagePullPolicy: IfNotPresent
        name: app
        resources:
          limits:
            cpu: 600m
            memory: 3456Mi
          requests:
            cpu: 150m
            memory: 1728Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      - image: example.com/proxy:1
        imagePullPolicy: IfNotPresent
        name: proxy
        resources:
          limits:
            cpu: 600m
            memory: 384Mi
          requests:
            cpu: 150m
            memory: 192Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    analysis.crane.io/resource-recommendation: |
      containers:
      - containerName: app
        target:
          cpu: 166m
          memory: 1690Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"166m","memory":"1690Mi"},"limits":{"memory":"3380Mi"},"safeLimits":{"cpu":"259m","memory":"311Mi"},"reason":{"cpu":"166m
      for a risk of 1% of minutes above it; in 3 days the median minute used 79m and
      the busiest 188m.","memory":"OOM floor of 1690Mi: the container was killed at
      its limit of 1408Mi on Dec 26 09:18 UTC."},"lastOOM":{"time":"2026-12-26T09:18:06Z","cause":"limit","limit":"1408Mi","floor":"1690Mi"}},{"name":"proxy","role":"app","requests":{"cpu":"100m","memory":"125Mi"},"limits":{"memory":"250Mi"},"safeLimits":{"cpu":"74m","memory":"57Mi"},"reason":{"cpu":"35m
      for a risk of 1% of minutes above it; in 3 days the median minute used 10m and
      the busiest 41m. The request of 100m is enough, and already below cpu-min.","memory":"77Mi
      for a risk of 5% of days with a peak above it; in 3 days the highest peak was
      56Mi. Raised to mem-min, 125Mi."}}]}'
  labels:
    app: indexer-2
  name: indexer-2
  namespace: state
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: indexer-2
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: indexer-2
    spec:
      containers:
      - image: example.com/app:1
        imagePullPolicy: IfNotPresent
        name: app
        resources:
          limits:
            memory: 1408Mi
          requests:
            cpu: 200m
            memory: 704Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      - image: example.com/proxy:1
        imagePullPolicy: IfNotPresent
        name: proxy
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 100m
            memory: 128Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    analysis.crane.io/resource-recommendation: |
      containers:
      - containerName: app
        target:
          cpu: 285m
          memory: 2919Mi
      - containerName: proxy
        target:
          cpu: 170m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"285m","memory":"2919Mi"},"limits":{"memory":"4Gi"},"safeLimits":{"cpu":"481m","memory":"456Mi"},"reason":{"cpu":"285m
      for a risk of 1% of minutes above it; in 3 days the median minute used 154m
      and the busiest 313m.","memory":"OOM floor of 2919Mi: the container was killed
      at its limit of 2432Mi on Dec 26 06:18 UTC. The limit stops at 4Gi because of
      the largest node."},"lastOOM":{"time":"2026-12-26T06:18:06Z","cause":"limit","limit":"2432Mi","floor":"2919Mi"}},{"name":"proxy","role":"app","requests":{"cpu":"170m","memory":"125Mi"},"limits":{"cpu":"680m","memory":"250Mi"},"safeLimits":{"cpu":"354m","memory":"58Mi"},"reason":{"cpu":"170m
      for a risk of 1% of minutes above it; in 3 days the median minute used 68m and
      the busiest 220m.","memory":"77Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 57Mi. Raised to mem-min, 125Mi."}}]}'
  labels:
    app: notifier-3
  name: notifier-3
  namespace: state
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: notifier-3
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: notifier-3
    spec:
      containers:
      - image: example.com/app:1
        imagePullPolicy: IfNotPresent
        name: app
        resources:
          limits:
            memory: 2432Mi
          requests:
            cpu: 1050m
            memory: 1216Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      - image: example.com/proxy:1
        imagePullPolicy: IfNotPresent
        name: proxy
        resources:
          limits:
            cpu: 1400m
            memory: 256Mi
          requests:
            cpu: 350m
            memory: 128Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    analysis.crane.io/resource-recommendation: |
      containers:
      - containerName: app
        target:
          cpu: 125m
          memory: 522Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 183Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"100m","memory":"522Mi"},"limits":{"memory":"1044Mi"},"safeLimits":{"cpu":"87m","memory":"458Mi"},"reason":{"cpu":"38m
      for a risk of 1% of minutes above it; in 3 days the median minute used 10m and
      the busiest 46m. The request of 100m is enough, and already below cpu-min.","memory":"522Mi
      for a risk of 5% of days with a peak above it; in 3 days the highest peak was
      455Mi."}},{"name":"proxy","role":"app","requests":{"cpu":"50m","memory":"183Mi"},"limits":{"cpu":"200m","memory":"366Mi"},"safeLimits":{"cpu":"33m","memory":"153Mi"},"reason":{"cpu":"30m
      for a risk of 1% of minutes above it; in 3 days the median minute used 12m and
      the busiest 22m. The request of 50m is enough, and already below cpu-min.","memory":"183Mi
      for a risk of 5% of days with a peak above it; in 3 days the highest peak was
      152Mi."}}]}'
  labels:
    app: worker-1
  name: worker-1
  namespace: state
spec:
  progressDeadlineSeconds: 600
  replicas: 2
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: worker-1
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: worker-1
    spec:
      containers:
      - image: example.com/app:1
        imagePullPolicy: IfNotPresent
        name: app
        resources:
          limits:
            memory: 1152Mi
          requests:
            cpu: 100m
            memory: 576Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      - image: example.com/proxy:1
        imagePullPolicy: IfNotPresent
        name: proxy
        resources:
          limits:
            cpu: 200m
            memory: 640Mi
          requests:
            cpu: 50m
            memory: 320Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    analysis.crane.io/resource-recommendation: |
      containers:
      - containerName: app
        target:
          cpu: 524m
          memory: 323Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"524m","memory":"323Mi"},"limits":{"memory":"646Mi"},"safeLimits":{"cpu":"1060m","memory":"280Mi"},"reason":{"cpu":"524m
      for a risk of 1% of minutes above it; in 3 days the median minute used 220m
      and the busiest 771m.","memory":"323Mi for a risk of 5% of days with a peak
      above it; in 3 days the highest peak was 277Mi."}},{"name":"proxy","role":"app","requests":{"cpu":"125m","memory":"125Mi"},"limits":{"memory":"250Mi"},"safeLimits":{"cpu":"138m","memory":"63Mi"},"reason":{"cpu":"102m
      for a risk of 1% of minutes above it; in 3 days the median minute used 58m and
      the busiest 104m. Raised to cpu-min, 125m.","memory":"81Mi for a risk of 5%
      of days with a peak above it; in 3 days the highest peak was 61Mi. Raised to
      mem-min, 125Mi."}}]}'
  labels:
    app: scheduler-4
  name: scheduler-4
  namespace: state
spec:
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  podManagementPolicy: OrderedReady
  replicas: 2
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: scheduler-4
  serviceName: ""
  template:
    metadata:
      labels:
        app: scheduler-4
    spec:
      containers:
      - image: example.com/app:1
        imagePullPolicy: IfNotPresent
        name: app
        resources:
          limits:
            memory: 1408Mi
          requests:
            cpu: 450m
            memory: 704Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      - image: example.com/proxy:1
        imagePullPolicy: IfNotPresent
        name: proxy
        resources:
          limits:
            memory: 384Mi
          requests:
            cpu: 250m
            memory: 192Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
  updateStrategy:
    rollingUpdate:
      partition: 0
    type: RollingUpdate
