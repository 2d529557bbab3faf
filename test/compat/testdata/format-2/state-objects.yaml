---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    analysis.crane.io/resource-recommendation: |
      containers:
      - containerName: app
        target:
          cpu: 195m
          memory: 874Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"195m","memory":"874Mi"},"limits":{"cpu":"780m","memory":"1748Mi"},"safeLimits":{"cpu":"413m","memory":"781Mi"},"reason":{"cpu":"195m
      for a risk of 1% of minutes above it; in 3 days the median minute used 63m and
      the busiest 278m.","memory":"874Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 776Mi."}},{"name":"proxy","role":"app","requests":{"cpu":"71m","memory":"77Mi"},"limits":{"cpu":"284m","memory":"154Mi"},"safeLimits":{"cpu":"163m","memory":"65Mi"},"reason":{"cpu":"71m
      for a risk of 1% of minutes above it; in 3 days the median minute used 29m and
      the busiest 73m.","memory":"77Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 64Mi."}}],"asOf":"2026-12-29T01:38:03Z"}'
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
          cpu: 172m
          memory: 1690Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"172m","memory":"1690Mi"},"limits":{"memory":"3380Mi"},"safeLimits":{"cpu":"286m","memory":"310Mi"},"reason":{"cpu":"172m
      for a risk of 1% of minutes above it; in 3 days the median minute used 82m and
      the busiest 181m.","memory":"OOM floor of 1690Mi: the container was killed at
      its limit of 1408Mi on Dec 29 04:38 UTC."},"lastOOM":{"time":"2026-12-29T04:38:03Z","cause":"limit","limit":"1408Mi","floor":"1690Mi"}},{"name":"proxy","role":"app","requests":{"cpu":"39m","memory":"68Mi"},"limits":{"memory":"136Mi"},"safeLimits":{"cpu":"102m","memory":"57Mi"},"reason":{"cpu":"39m
      for a risk of 1% of minutes above it; in 3 days the median minute used 10m and
      the busiest 41m.","memory":"68Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 56Mi."}}],"asOf":"2026-12-29T04:38:03Z"}'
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
          cpu: 272m
          memory: 2919Mi
      - containerName: proxy
        target:
          cpu: 162m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"272m","memory":"2919Mi"},"limits":{"memory":"4Gi"},"safeLimits":{"cpu":"483m","memory":"456Mi"},"reason":{"cpu":"272m
      for a risk of 1% of minutes above it; in 3 days the median minute used 154m
      and the busiest 301m.","memory":"OOM floor of 2919Mi: the container was killed
      at its limit of 2432Mi on Dec 29 01:38 UTC. The limit stops at 4Gi because of
      the largest node."},"lastOOM":{"time":"2026-12-29T01:38:03Z","cause":"limit","limit":"2432Mi","floor":"2919Mi"}},{"name":"proxy","role":"app","requests":{"cpu":"162m","memory":"69Mi"},"limits":{"cpu":"648m","memory":"138Mi"},"safeLimits":{"cpu":"354m","memory":"57Mi"},"reason":{"cpu":"162m
      for a risk of 1% of minutes above it; in 3 days the median minute used 70m and
      the busiest 220m.","memory":"69Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 56Mi."}}],"asOf":"2026-12-29T01:38:03Z"}'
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
          memory: 514Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 185Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"39m","memory":"514Mi"},"limits":{"memory":"1028Mi"},"safeLimits":{"cpu":"102m","memory":"455Mi"},"reason":{"cpu":"39m
      for a risk of 1% of minutes above it; in 3 days the median minute used 10m and
      the busiest 54m.","memory":"514Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 451Mi."}},{"name":"proxy","role":"app","requests":{"cpu":"24m","memory":"185Mi"},"limits":{"cpu":"96m","memory":"370Mi"},"safeLimits":{"cpu":"29m","memory":"155Mi"},"reason":{"cpu":"24m
      for a risk of 1% of minutes above it; in 3 days the median minute used 12m and
      the busiest 22m.","memory":"185Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 153Mi."}}],"asOf":"2026-12-29T01:38:03Z"}'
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
          cpu: 537m
          memory: 319Mi
      - containerName: proxy
        target:
          cpu: 125m
          memory: 125Mi
    snug.dev/recommendation: '{"version":1,"provisional":false,"containers":[{"name":"app","role":"app","requests":{"cpu":"537m","memory":"319Mi"},"limits":{"memory":"638Mi"},"safeLimits":{"cpu":"1060m","memory":"276Mi"},"reason":{"cpu":"537m
      for a risk of 1% of minutes above it; in 3 days the median minute used 229m
      and the busiest 659m.","memory":"319Mi for a risk of 5% of days with a peak
      above it; in 3 days the highest peak was 274Mi."}},{"name":"proxy","role":"app","requests":{"cpu":"101m","memory":"75Mi"},"limits":{"memory":"150Mi"},"safeLimits":{"cpu":"138m","memory":"63Mi"},"reason":{"cpu":"101m
      for a risk of 1% of minutes above it; in 3 days the median minute used 58m and
      the busiest 100m.","memory":"75Mi for a risk of 5% of days with a peak above
      it; in 3 days the highest peak was 62Mi."}}],"asOf":"2026-12-29T01:38:03Z"}'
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
