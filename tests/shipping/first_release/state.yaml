# What the bot writes, in its own namespace: its state, and the Lease that picks who posts digests.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pending-bot-state
rules:
  # Kubernetes cannot limit list and create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [update]
    resourceNames:
      - pending-bot-state-0
      - pending-bot-state-1
      - pending-bot-state-2
      - pending-bot-state-3
      - pending-bot-state-4
      - pending-bot-state-5
      - pending-bot-state-6
      - pending-bot-state-7
      - pending-bot-state-8
      - pending-bot-state-9
      - pending-bot-state-10
      - pending-bot-state-11
      - pending-bot-state-12
      - pending-bot-state-13
      - pending-bot-state-14
      - pending-bot-state-15
      - pending-bot-state-16
      - pending-bot-state-17
      - pending-bot-state-18
      - pending-bot-state-19
      - pending-bot-state-20
      - pending-bot-state-21
      - pending-bot-state-22
      - pending-bot-state-23
      - pending-bot-state-24
      - pending-bot-state-25
      - pending-bot-state-26
      - pending-bot-state-27
      - pending-bot-state-28
      - pending-bot-state-29
      - pending-bot-state-30
      - pending-bot-state-31
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames: [pending-bot]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pending-bot-state
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pending-bot-state
subjects:
  - kind: ServiceAccount
    name: pending-bot
