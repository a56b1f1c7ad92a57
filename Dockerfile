# The bundle is plain JavaScript, so one native build serves every target platform.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY examples examples
COPY src src
RUN npm run build

FROM node:24-slim
COPY --from=build /source/dist /app/dist
# It makes Node.js load the bundle as ES modules.
COPY --from=build /source/package.json /app/package.json
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/node", "/app/dist/clusterjob.js"]
