# Slack calls the bot over HTTPS. Put SLACK_SIGNING_SECRET in the Secret in place of SLACK_APP_TOKEN.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pending-bot
resources:
  - ../../base
  - ingress.yaml
