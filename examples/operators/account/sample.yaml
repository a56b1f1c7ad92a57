apiVersion: v1
kind: Secret
metadata:
  name: reports-login
  namespace: team-a
stringData:
  password: change-this-password
---
apiVersion: directory.example.com/v1
kind: Account
metadata:
  name: reports
  namespace: team-a
spec:
  secretName: reports-login
