apiVersion: myapp.example.com/v2
kind: Database
metadata:
  name: invoices
spec:
  engine: mysql
  replicas: 2
  storage:
    size: 5Gi
