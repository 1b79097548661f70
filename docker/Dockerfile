# Debian, not Alpine: the Temporal worker's native core needs glibc.
FROM node:26-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN node scripts/build.mjs && npm prune --omit=dev --ignore-scripts

FROM node:26-bookworm-slim
# The native core checks Temporal Cloud's certificate against the system's roots.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples examples
ENV NODE_ENV=production
USER node
ENTRYPOINT ["node", "dist/src/cli/main.js"]
