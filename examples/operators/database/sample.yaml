apiVersion: myapp.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  engine: postgresql
  replicas: 3
  storage: 2Gi
