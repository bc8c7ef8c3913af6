// The answer of /console/state, which src/api/console_state.c writes. A false flag is left out.

/**
 * @typedef {object} State
 * @property {string} torchd The server's version.
 * @property {string} host
 * @property {number} startedUs Tells one run of the server from another.
 * @property {number} uptimeUs
 * @property {number} maxRequestBytes
 * @property {boolean} [hasMetrics]
 * @property {boolean} [hasModelApi]
 * @property {boolean} [needsInferenceKey]
 * @property {string[]} reasons The first few reasons that the server is not ready.
 * @property {number} reasonCount
 * @property {Failure[]} failures
 * @property {Model[]} models
 * @property {number[]} bounds Of a model's `durations`, in seconds.
 * @property {string[]} outcomeNames Of a model's `outcomes`.
 * @property {Description} [described] The model that the query names.
 */

/**
 * One version of a model. It has the sums, from `outcomes` on, once it has had a request.
 * @typedef {object} Model
 * @property {string} name
 * @property {string} version
 * @property {string} state
 * @property {string} runtime
 * @property {string} [error]
 * @property {boolean} [isDefault]
 * @property {boolean} [chats]
 * @property {boolean} [takesImages]
 * @property {number} addedUs
 * @property {number} ready
 * @property {number} wanted
 * @property {number} restarts
 * @property {number} queued
 * @property {number[]} [outcomes]
 * @property {number[]} [durations] Answered requests in each bucket; the last has no bound.
 * @property {number} [totalUs]
 * @property {number} [queuedUs]
 * @property {number} [batches]
 * @property {number} [batched] The requests in those.
 */

/**
 * A registration that left no model behind.
 * @typedef {{name: string, error: string, traceback?: string, atStartup: boolean}} Failure
 */

/**
 * What `GET /models/M/V` answers.
 * @typedef {{modelName: string, modelVersion: string, workers: Worker[], [field: string]: any}}
 *   Description
 */

/**
 * @typedef {object} Worker
 * @property {string} id
 * @property {string} status
 * @property {string} startTime
 * @property {number} pid
 * @property {number} memoryUsage
 * @property {boolean} gpu
 * @property {number} restarts
 * @property {string} [lastFailure]
 */

/** @typedef {{name: string, version: string}} ModelRef */

export {};
