apiVersion: v1
kind: Service
metadata:
  name: pending-bot
spec:
  selector:
    app.kubernetes.io/name: pending-bot
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: pending-bot
spec:
  tls:
    - hosts: [pending-bot.example.com]
      secretName: pending-bot-tls
  rules:
    - host: pending-bot.example.com
      http:
        paths:
          # Only this path: the metrics beside it name namespaces.
          - path: /slack/events
            pathType: Exact
            backend:
              service:
                name: pending-bot
                port: {name: http}
