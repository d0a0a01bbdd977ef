# SPDX-License-Identifier: GPL-2.0-only
# An agent on every node that has an RDMA device. Set the image, and the name of the RDMA resource.
# The node itself must load the module.
apiVersion: v1
kind: Namespace
metadata:
  name: rocemp
  labels:
    # The baseline level allows neither the host's network nor these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rocemp
  namespace: rocemp
data:
  rocemp.conf: |
    [agent]
    dev = auto
    state-dir = /var/lib/rocemp
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rocemp
  namespace: rocemp
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rocemp
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rocemp
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      # Without this, a pod would stay pending on each node that has no such resource.
      nodeSelector:
        feature.node.kubernetes.io/rdma.available: "true"
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: agent
          image: localhost/rocemp:latest
          imagePullPolicy: IfNotPresent
          command: [rocemp, agent, --config, /etc/rocemp/rocemp.conf]
          # 'rocemp health' would hold up a rollout for a bad link, which no restart can mend.
          readinessProbe:
            exec:
              command: [rocemp, status]
            periodSeconds: 15
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              # Only a device plugin can let a pod that is not privileged open /dev/infiniband.
              rdma/rdma_shared_device_a: 1
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: true # SYS_ADMIN implies it
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids every write under /sys.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add:
                - NET_ADMIN # the module's commands, and attaching programs
                - NET_RAW # traces and probes
                - NET_BIND_SERVICE # calling other agents with no key
                - SYS_ADMIN # loading and finding programs, and entering pods' networks
          volumeMounts:
            - {name: config, mountPath: /etc/rocemp, readOnly: true}
            - {name: run, mountPath: /run/rocemp}
            - {name: state, mountPath: /var/lib/rocemp}
            # The module's switch and tunables are files of each network device.
            - {name: devices, mountPath: /sys/devices}
            # containerd and CRI-O mount each pod's network namespace there.
            - {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
      volumes:
        - {name: config, configMap: {name: rocemp}}
        - {name: run, hostPath: {path: /run/rocemp, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/rocemp, type: DirectoryOrCreate}}
        - {name: netns, hostPath: {path: /run/netns, type: DirectoryOrCreate}}
        - {name: devices, hostPath: {path: /sys/devices, type: Directory}}
