apiVersion: tech.example.io/v1
kind: SuperService
metadata:
  name: nginx-app
spec:
  size: 2
  image: nginx:1.27
  ports:
    - port: 80
      targetPort: 80
      nodePort: 30002
