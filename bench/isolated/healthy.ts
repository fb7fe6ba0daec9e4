export default () => 'done';
