import { test } from 'node:test';
import { compareDisturbed } from '../../support/disturbed-wave.js';

test('restarts at random points pass no faulty node and fail no healthy one', () => compareDisturbed(1));
